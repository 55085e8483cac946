"""The test set: named, versioned problems with proved objective bounds."""
