from .api.detector import Detector as Detector
from .api.evaluation import evaluate as evaluate
from .api.training import demo as demo
from .api.training import train as train
from .common.detections import Detections as Detections
from .common.errors import BoxseekError as BoxseekError
from .data.loading import load_dataset as load_dataset
from .methods.structured.subwindow import best_subwindow as best_subwindow
