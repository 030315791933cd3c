"""Latency of the ranking page in Chromium: `python -m benchmarks.page DEMOS`."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np

from tests.browser import open_browser

ANSWER_COUNT = 40
ANSWER_INTERVAL_SECONDS = 1
_POLL_INTERVAL_SECONDS = 0.1

# Presses a key, and reports the milliseconds until the next pair is displayed and each video has a decoded frame.
_TIME_ANSWER_SCRIPT = """
const [key, reportLatency] = arguments;
const question = document.getElementById("query");
const previousKey = question.dataset.key;
const startTime = performance.now();
const hasFrame = (video) => video.readyState >= HTMLMediaElement.HAVE_CURRENT_DATA;

function pollNextPair() {
  const hasChanged = question.dataset.key && question.dataset.key !== previousKey;
  if (hasChanged && [...document.querySelectorAll("video[src]")].every(hasFrame)) {
    reportLatency(performance.now() - startTime);
  } else {
    requestAnimationFrame(pollNextPair);
  }
}

document.dispatchEvent(new KeyboardEvent("keydown", { key }));
pollNextPair();
"""


def _read_page_url(server_output: Iterable[str]) -> str:
    lines = []
    for line in server_output:
        if match := re.search(r"http://\S+", line):
            return match[0]
        lines.append(line)
    raise click.ClickException(f"`ding-trex rank` exited before it printed a URL:\n{''.join(lines)}")


def _measure_latencies(browser: Any, url: str) -> list[float]:
    """Submit random answers, and return the latency of each in milliseconds."""
    browser.get(url)
    while not browser.find_element("id", "query").is_displayed():
        time.sleep(_POLL_INTERVAL_SECONDS)
    latencies = []
    for key in np.random.default_rng(0).choice(["ArrowLeft", "ArrowRight"], ANSWER_COUNT):
        time.sleep(ANSWER_INTERVAL_SECONDS)
        latencies.append(browser.execute_async_script(_TIME_ANSWER_SCRIPT, str(key)))
    return latencies


@click.command()
@click.argument("demos", type=click.Path(exists=True))
def main(demos: str) -> None:
    """Submit a random answer each second while `ding-trex rank DEMOS` refits, and print the latency."""
    with tempfile.TemporaryDirectory() as temporary_directory, open_browser() as browser:
        command = ["ding-trex", "rank", demos, "--out", str(Path(temporary_directory, "answers.csv"))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
            try:
                latencies = _measure_latencies(browser, _read_page_url(server.stdout))
            finally:
                server.terminate()
    print(f"{len(latencies)} answers: median {np.median(latencies):.0f} ms, slowest {max(latencies):.0f} ms")


if __name__ == "__main__":
    main()
