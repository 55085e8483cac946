"""The options that the commands share."""
