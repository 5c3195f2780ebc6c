package dispatch

// Waiting returns how many callers are doing a task or waiting for their turn.
func (d *Dispatcher) Waiting() int { return d.turns.Callers() }
