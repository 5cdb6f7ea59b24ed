"""Stable-Baselines3's PPO learns `loop` through the Gymnasium adapter.

pip install stable-baselines3 && python -m benchmarks.validation.with_sb3
"""

import time
from functools import partial

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

ROUNDS, STEPS = 5, 50_000


def main() -> None:
    torch.set_num_threads(1)
    loop = partial(gymnasium.make, "jaxsim.adapters.gymnasium:jaxsim/loop-v0", action="continuous")
    check_env(loop().unwrapped)
    envs = VecNormalize(make_vec_env(loop, 8, seed=0), gamma=0.98)
    settings = {"n_steps": 256, "batch_size": 256, "gamma": 0.98, "gae_lambda": 0.9, "seed": 0}
    model = PPO("MlpPolicy", envs, policy_kwargs={"log_std_init": -1}, **settings)
    began = time.perf_counter()
    for steps in (4096, *[STEPS] * ROUNDS):
        model.ep_info_buffer = None  # so that each line counts only its own episodes
        model.learn(steps, reset_num_timesteps=False)
        print(
            f"{model.num_timesteps:,} steps, {time.perf_counter() - began:.0f} s: "
            f"return {np.mean([x['r'] for x in model.ep_info_buffer]):.0f}, "
            f"success {np.mean(model.ep_success_buffer):.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
