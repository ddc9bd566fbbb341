"""The agent of Caicedo and Lazebnik (2015): its decision process, network, losses and search.

Boxes in this package are fractions of the image's width and height.
"""
