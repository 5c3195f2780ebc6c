package main

import "context"

// keep hands the cluster over, with the same situations afresh, until ctx ends.
func (d *demo) keep(ctx context.Context) error {
	fresh := situations()
	if _, err := d.stageAll(ctx, keptNamespace, fresh); err != nil {
		return err
	}
	d.heading("Your turn")
	d.say("The same things are stuck again in " + keptNamespace + ", and epilog is stopped. In another terminal:\n")
	d.quote(d.shell.exports())
	d.say("Look around:\n")
	for _, situation := range fresh {
		d.quote(situation.kubectl(keptNamespace))
	}
	d.say("Preview, and then mend:\n")
	d.quote(epilog("sweep", keptNamespace))
	d.quote(epilog("sweep", keptNamespace) + " --apply")
	d.say("Press Ctrl-C here when you are done.")
	<-ctx.Done()
	return nil
}
