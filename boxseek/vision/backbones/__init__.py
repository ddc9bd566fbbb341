"""The pretrained networks that turn pixels into features, behind one interface."""
