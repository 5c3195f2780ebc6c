package dispatch

// Waiting returns how many callers are doing a task or waiting for their turn.
func (d *Dispatcher) Waiting() (callers int) {
	d.turns.locked(func() {
		for _, l := range d.turns.lanes {
			callers += l.users
		}
	})
	return callers
}
