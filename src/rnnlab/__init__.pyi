from . import (
    activations as activations,
    cells as cells,
    diagnostics as diagnostics,
    engines as engines,
    heads as heads,
    initializers as initializers,
    interop as interop,
    tasks as tasks,
)
from .api.flow.analysis import FlowAnalysis as FlowAnalysis, analyze_flow as analyze_flow
from .api.training import compare as compare, horizon as horizon, sweep as sweep, train as train
from .diagnostics.gradient_flow import gradient_flow as gradient_flow
from .execution import unroll as unroll, watch as watch
from .inference.loading import load as load
from .inference.trained import Trained as Trained
from .nn.cell import Cell as Cell, record as record
from .nn.linear import Linear as Linear
from .nn.model_size import count_params as count_params
from .nn.network import (
    Layer as Layer,
    Network as Network,
    bidirectional as bidirectional,
    stack as stack,
)
from .reporting.custom_report import write_report as write_report
from .reporting.plotting import plot as plot
from .reporting.summary import summary as summary
from .tasks import Batch as Batch, Task as Task
from .utils.errors import InputError as InputError
