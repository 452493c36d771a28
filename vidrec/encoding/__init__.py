"""From local descriptors to one vector for a picture or a box."""

from vidrec.encoding.encoders import Average, BagOfWords, Encoder, Fisher, Members, Vlad
from vidrec.encoding.flair import Flair
from vidrec.encoding.kmeans import KMeans
from vidrec.encoding.mixture import GaussianMixture
from vidrec.encoding.pca import PCA
from vidrec.encoding.pipeline import Encoding
from vidrec.encoding.pyramid import Pyramid

__all__ = [
    "PCA",
    "Average",
    "BagOfWords",
    "Encoder",
    "Encoding",
    "Fisher",
    "Flair",
    "GaussianMixture",
    "KMeans",
    "Members",
    "Pyramid",
    "Vlad",
]
