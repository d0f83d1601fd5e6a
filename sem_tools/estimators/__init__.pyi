from .authored import Authored as Authored
from .estimators import OperatorResampler as OperatorResampler
from .estimators import OperatorTransformer as OperatorTransformer
from .estimators import TunedModel as TunedModel
