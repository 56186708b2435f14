"""What the network is given: cut from images, and changed in training."""
