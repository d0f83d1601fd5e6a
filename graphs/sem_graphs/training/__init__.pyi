from .rankers import CrossEncoderRanker as CrossEncoderRanker
from .stages import TrainedPlanner as TrainedPlanner
from .stages import train_grpo as train_grpo
from .stages import train_sft as train_sft
