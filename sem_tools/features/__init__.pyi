from .families import SCORED_CLASSES as SCORED_CLASSES
from .families import class_labels as class_labels
from .linked import Candidates as Candidates
from .screening import Screen as Screen
from .search import FeatureSearch as FeatureSearch
from .values import Values as Values
