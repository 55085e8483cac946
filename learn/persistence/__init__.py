"""Saving and loading models, and the stored form of this layer's classes."""
