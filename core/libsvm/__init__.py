"""LIBSVM's coefficient layout, model and model format. They are below `verify`, which reads them too."""
