package command

import (
	"github.com/spf13/cobra"

	"github.com/epilog-k8s/epilog/functions/internal/settings"
	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/report"
	"github.com/epilog-k8s/epilog/sources/receiver"
)

func newServe(o *options) *cobra.Command {
	var address string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Receive CloudEvents over HTTP",
		Long: `Receive the CloudEvents of Knative's ApiServerSource and PingSource over HTTP,
in binary, structured or batch mode, up to 8 MiB a request. An event is only a
hint: every change is decided from the cluster itself. A ping starts a sweep.

GET /healthz and /readyz answer probes. On SIGTERM, requests in flight finish.`,
		Example: `  epilog serve -A --listen 127.0.0.1:8080

  # Ask it to sweep
  curl -i http://127.0.0.1:8080 -X POST -H 'ce-specversion: 1.0' -H 'ce-id: 1' \
    -H 'ce-source: curl' -H 'ce-type: dev.knative.sources.ping'`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			client, config, err := o.live()
			if err != nil {
				return err
			}
			listener, err := settings.Listen(ctx, address)
			if err != nil {
				return err
			}
			log := o.announce("listening", config, "address", listener.Addr().String())
			go func() {
				// Senders retry a 503, so an outage is worth a word but not an exit.
				if err := client.Check(ctx); err != nil && ctx.Err() == nil {
					log.Warn(err.Error())
				}
			}()
			config.Report = report.NewLivePrinter(o.Out, o.format).Print
			o.drains.Store(true)
			return receiver.Serve(ctx, listener, receiver.New(dispatch.New(config), log))
		},
	}
	command.Flags().StringVar(&address, "listen", "", "The `address` to listen on (default: port $PORT if that is set, else 127.0.0.1:8080)")
	o.attach(command, nil)
	return command
}
