"""The table of classifiers. The actions, the commands, the estimators and the model file are all made from it."""

from q2_taxoclass.classifiers.base import Classifier
from q2_taxoclass.classifiers.consensus import Consensus
from q2_taxoclass.classifiers.forest.estimator import RandomForest
from q2_taxoclass.classifiers.naive_bayes.estimator import NaiveBayes
from q2_taxoclass.classifiers.neighbors.estimator import Neighbors
from q2_taxoclass.classifiers.neural.estimator import CNN, Recurrent
from q2_taxoclass.classifiers.perfect import Perfect

_TABLE: list[type[Classifier]] = [Neighbors, NaiveBayes, Consensus, RandomForest, CNN, Recurrent, Perfect]
CLASSIFIERS = {classifier.method: classifier for classifier in _TABLE}
