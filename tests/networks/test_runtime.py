import subprocess
import sys


def run_program(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).strip()


def test_thread_limit_applies_to_libraries_that_load_later():
    program = """
from streamer.networks.runtime import limit_to_one_thread
limit_to_one_thread()
import scipy.linalg, threadpoolctl
print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
"""
    assert run_program(program) == "{1}"


def test_loading_and_running_every_network_imports_no_torch():
    program = """
import sys
import numpy as np
from streamer.config.groups import ModelSettings
from streamer.kinds.registry import get_kind_specs
from streamer.networks.runtime import limit_to_one_thread
import streamer.training.outcome
limit_to_one_thread()
for name in get_kind_specs():
    settings = ModelSettings(kind=name, step="10min")
    kind, model = settings.make_kind(), settings.load_model()
    model = settings.load_model(model.serialize(), 1)
    print(name, model(kind.build_blank_features(), kind.horizon).shape)
print(sorted({"torch", "pandas", "matplotlib"} & sys.modules.keys()))
"""
    assert run_program(program).splitlines() == [
        "wind (1, 2, 4, 10)",
        "power (1, 1, 4, 24)",
        "tide (1, 1, 4, 24)",
        "[]",
    ]


def test_the_wind_daemon_imports_no_heavy_library():
    program = """
import sys
import numpy as np
import streamer.daemon.service
from streamer.config.groups import ModelSettings
from streamer.engine.slots import Slots
from streamer.pipeline.pipeline import Pipeline, PipelineSpec
settings = ModelSettings(kind="wind", step="1min")
engine = Pipeline(PipelineSpec("group", settings, lambda version: settings.load_model())).engine
engine.resampler.register_assets(["asset"])
values = 8 + np.sin(np.arange(500))[:, None] * np.ones(len(engine.kind.signals))
engine.process_slots(Slots.from_values(np.zeros(500), np.arange(500), values))
print(sorted({"scipy", "pytest", "pyarrow", "narwhals", "utide", "numpy.random"} & sys.modules.keys()))
"""
    assert run_program(program).splitlines() == ["[]"]
