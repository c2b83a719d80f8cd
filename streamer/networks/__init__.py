"""Network layers, with a torch backend for training and a NumPy backend for serving."""
