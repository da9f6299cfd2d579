import numpy as np
import pytest

from mmsum_jax import config as configs
from mmsum_jax.optimizer import Optimizer


@pytest.mark.parametrize("averages", [False, True])
def test_warm_up_decay_and_averaging_follow_their_formulas(averages):
  settings = {"learning_rate": 0.1, "warmup_steps": 4, "weight_decay": 0.5}
  config = configs.load(
    "configs/mfn_trm.py", {f"train.{k}": v for k, v in settings.items()}
  )
  config.train.average_weights = averages
  optimizer = Optimizer(config.train)
  ones = {"matrix": np.ones((1, 1), np.float32), "bias": np.ones(1, np.float32)}
  state, weights, average = optimizer.start(ones), np.ones(2), np.ones(2)
  for step in range(1, 7):
    state = optimizer.apply(state, ones, step)
    # Under a constant gradient Adam moves by the learning rate; biases do not decay.
    weights = weights - 0.1 * min(step / 4, 1) * (1 + np.array([0.5, 0]) * weights)
    average += (weights - average) * 10 / (step + 9)
    found = [state.params["matrix"].item(), state.params["bias"].item()]
    assert found == pytest.approx(average if averages else weights, abs=1e-5)
