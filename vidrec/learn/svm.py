"""A linear SVM for all classes at once."""

from vidrec.learn.svm_dual import solve_dual

__all__ = ["solve_dual"]
