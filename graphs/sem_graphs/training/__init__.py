"""Trains a local model as Eureka's planner: fine-tuning on plans, then GRPO on the joint reward."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
