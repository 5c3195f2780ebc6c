# ko's default base image is static and runs as a user that is not root.
# KO_DEFAULTBASEIMAGE and KO_DEFAULTPLATFORMS choose others.
defaultPlatforms: [linux/amd64, linux/arm64]
defaultLdflags:
  - -s -w
  # "make images" sets the variable. Without it, as under "ko apply", the commit is the version.
  - -X github.com/epilog-k8s/epilog/functions/internal/settings.version={{or (index .Env "EPILOG_VERSION") .Git.ShortCommit}}
# Without gRPC's debug pages the linker can drop unused methods, which saves megabytes of memory.
# ko 0.18 ignores defaultFlags, because it has already added a flag of its own.
defaultEnv: [GOFLAGS=-tags=grpcnotrace]
