"""The subcommands of `svmatlas`."""
