package settings

import "runtime/debug"

// version is set by the linker for release archives.
var version string

// Version returns the release, or else what the Go toolchain recorded.
func Version() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version
	}
	return "devel"
}
