# ko's default base image is static and runs as a user that is not root.
defaultPlatforms: [linux/amd64, linux/arm64]
defaultLdflags: [-s, -w]
# Without gRPC's debug pages the linker can drop unused methods, which saves megabytes of memory.
defaultFlags: [-tags=grpcnotrace]
