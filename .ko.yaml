# ko's default base image is static and runs as a user that is not root.
defaultPlatforms: [linux/amd64, linux/arm64]
defaultLdflags: [-s, -w]
