"""Localisation as structured prediction (Blaschko and Lampert, 2008).

A box's score is the sum of a weight map over its cells, and the weight map is linear in the
image's features. In the order of use:

    features     an image as a grid of cells, from visual words or from a dense map
    subwindow    the exact best box of a weight map
    oracle       the most violated constraints of a shard of images
    solver       the working set, its quadratic program and the duality gap
    regularisation_path  the solver over a rising range of C
    binary       the baseline: an ordinary SVM on true boxes and sampled background
    selection    C by cross-validation
    proposals    several boxes for each image and class
    histograms   what the reranker sees of a box
    reranker     a χ² SVM that gives each of those boxes its confidence
    recipes      fit a class's reranker, with settings for each kind of features
    model        weights and rerankers together: features in, detections out
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
