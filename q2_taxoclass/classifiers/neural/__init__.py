"""Neural networks. Only `layers`, `architectures` and `training` import Keras, and they are imported on first use."""
