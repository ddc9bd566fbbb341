from .detection import load_pipeline as load_pipeline
from .sections import report as report
from .training import read_backbone as read_backbone
from .training import train as train
