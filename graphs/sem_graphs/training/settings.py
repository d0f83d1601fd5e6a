"""What can be set for each stage. The command takes its options from here."""

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_MODEL = "Qwen/Qwen3-4B-Instruct-2507"
DEFAULT_RANKER = "cross-encoder:cross-encoder/ms-marco-MiniLM-L6-v2"


class TrainingSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    lora_rank: int = Field(16, ge=1, le=256, description="of a new adapter; default 16")
    reply_tokens: int = Field(256, ge=8, le=4096, description="room for one plan; default 256")
    seed: int = Field(0, ge=0, lt=2**31)


class SftSettings(TrainingSettings):
    best: int = Field(20, ge=1, description="plans to take from each past study; default 20")
    windows: int = Field(
        10, ge=1, le=1000, description="prompts for each plan, with other columns; default 10"
    )
    respell: float = Field(
        0.7, ge=0, le=1, description="share of prompts with the names spelled anew; default 0.7"
    )
    batch: int = Field(8, ge=1, le=1024, description="prompts for each step; default 8")
    learning_rate: float = Field(2e-4, gt=0, le=1, description="default 2e-4")


class GrpoSettings(TrainingSettings):
    """Group size, groups, learning rate and clip default to those of the Eureka paper."""

    batches: int = Field(50, ge=1, le=2000, description="how many to sample; default 50")
    groups: int = Field(64, ge=1, le=512, description="prompts in a batch; default 64")
    group_size: int = Field(5, ge=2, le=64, description="plans for each prompt; default 5")
    learning_rate: float = Field(2e-5, gt=0, le=1, description="default 2e-5")
    clip: float = Field(0.2, gt=0, lt=1, description="default 0.2")
    updates: int = Field(1, ge=1, le=16, description="steps on each batch; default 1")
