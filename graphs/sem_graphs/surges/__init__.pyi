from .forecasting import forecast_surges as forecast_surges
from .forecasting import retrain_surges as retrain_surges
from .forecasting import surge_rows as surge_rows
from .outlook import Outlook as Outlook
from .simulated import simulated_log as simulated_log
