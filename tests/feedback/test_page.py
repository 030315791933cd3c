import queue
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from ding_trex import Demos, TrexError, clips, fit, launch, load_demos, save_demos
from ding_trex.feedback.page import PageJudge
from ding_trex.feedback.preference_log import PreferenceLog
from ding_trex.feedback.quality import format_formula_cells
from ding_trex.feedback.rank import rank_episodes
from ding_trex.reward.legend import FORMULA_LEGEND
from tests.browser import needs_chromium, open_browser, set_width
from tests.feedback.judges import make_judge_config, make_labels, read_label_rows
from tests.learning import image_tasks
from tests.support import make_point_demos, make_random_demos, wait_until

pytestmark = needs_chromium

HTML_INJECTION = "<img src=x id=injected>"
ALL_VIDEOS_JS = "[...document.querySelectorAll('video')]"
INPUT_DELAY_MS = 400  # as in page.js
# Replaces the page's clock with one that only `advance_clock` moves, so that no test depends on timing.
MANUAL_CLOCK_JS = "window.clockMs = 0; performance.now = () => window.clockMs"
DEMOS_PATH = Path("demos.npz")
LABELS_PATH = Path("answers.csv")


@pytest.fixture(scope="module")
def browser():
    with open_browser() as browser:
        install_manual_clock(browser)
        yield browser


def install_manual_clock(browser):
    browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": MANUAL_CLOCK_JS})


class PageDriver:
    """Reads and operates the open page. `command` is the future of the command that serves it."""

    def __init__(self, browser, command):
        self.browser = browser
        self.command = command

    def evaluate_js(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def get_texts(self, selector):
        return [element.text for element in self.browser.find_elements("css selector", selector)]

    def get_query_key(self):
        return self.evaluate_js("document.getElementById('query').dataset.key")

    def get_episode_ids(self):
        wait_until(self.get_query_key)
        return self.get_texts(".episode-id")

    def get_sorted_video_times(self):
        return sorted(self.evaluate_js(f"{ALL_VIDEOS_JS}.map(video => video.currentTime)"))

    def seek_to(self, step):
        self.browser.execute_script(
            f"const bar = document.getElementById('seek-bar');bar.value = {step}; bar.dispatchEvent(new Event('input'))"
        )

    def advance_clock(self):
        wait_until(self.get_query_key)
        self.evaluate_js(f"window.clockMs += {INPUT_DELAY_MS}")

    def press_keys(self, *keys):
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def wait_for_heading(self, heading):
        wait_until(lambda: self.get_texts("h1") == [heading])

    def send_response(self, *keys, button=None):
        """Press `keys` or click the `button` selector, and wait until the query has changed."""
        self.advance_clock()
        query_key = self.get_query_key()
        if button:
            self.browser.find_element("css selector", button).click()
        else:
            self.press_keys(*keys)
        wait_until(lambda: self.get_query_key() != query_key)


@pytest.fixture
def open_page(browser, monkeypatch):
    """Return a context manager that runs a page-serving function on a thread, and opens the URL that it logs."""
    logged_urls, active_judges = queue.SimpleQueue(), []
    original_compare = PageJudge.compare

    def compare_and_record_judge(judge, first, second):
        active_judges.append(judge)
        return original_compare(judge, first, second)

    def record_logged_url(message):
        if message.startswith("compare episodes at "):
            logged_urls.put(message.split()[-1])

    monkeypatch.setattr("ding_trex.feedback.page.logger.info", record_logged_url)
    monkeypatch.setattr("ding_trex.feedback.page._REVIEW_TIMEOUT_SECONDS", 600)
    monkeypatch.setattr(PageJudge, "compare", compare_and_record_judge)

    @contextmanager
    def run_and_open(function, *arguments):
        with ThreadPoolExecutor(1) as executor:
            command = executor.submit(function, *arguments)
            try:
                wait_until(lambda: command.done() or not logged_urls.empty())
                browser.get(command.result() if logged_urls.empty() else logged_urls.get())
                yield PageDriver(browser, command)
            finally:
                while not command.done():  # a failed test must not leave the command blocked on a query
                    for entry, response in (("query", "stop"), ("review", "continue")):
                        if active_judges and (request := active_judges[-1]._server.state.get(entry)):
                            active_judges[-1]._responses.put((request["key"], response))
                    time.sleep(0.05)

    return run_and_open


def test_rank_stores_each_label_once_across_reloads_tabs_and_restarts(browser, open_page):
    names = tuple(f"{HTML_INJECTION}{index}" for index in range(8))
    save_demos(make_point_demos(8).replace(names=names, feature_names=(HTML_INJECTION, "move")), DEMOS_PATH)
    with open_page(rank_episodes, [DEMOS_PATH], LABELS_PATH) as page:
        first_pair = page.get_episode_ids()
        assert page.get_texts(".left .plot span") == [HTML_INJECTION, "move"]
        page.send_response(Keys.LEFT, Keys.LEFT)
        second_pair = page.get_episode_ids()
        browser.refresh()
        assert page.get_episode_ids() == second_pair
        assert read_label_rows(LABELS_PATH) == [[*first_pair, "0"]]

        first_tab, url = browser.current_window_handle, browser.current_url
        browser.switch_to.new_window("tab")
        install_manual_clock(browser)
        browser.get(url)
        assert page.get_episode_ids() == second_pair
        page.send_response(button="[data-response=right]")
        third_pair = page.get_episode_ids()
        browser.close()
        browser.switch_to.window(first_tab)
        assert page.get_episode_ids() == third_pair

        page.send_response("u")
        assert page.get_episode_ids() == second_pair
        assert len(read_label_rows(LABELS_PATH)) == 1
        page.send_response(Keys.DOWN)
        page.send_response("s")
        assert [row[2] for row in read_label_rows(LABELS_PATH)] == ["0", "0.5", "skip"]
        assert page.get_texts("#last-label") == ["Last label: skipped"]
        for width in (1366, 360):
            set_width(browser, width)
            assert page.evaluate_js("document.documentElement.scrollWidth") <= width
        assert not browser.find_elements("id", "injected")
        with pytest.raises(TrexError, match="another `ding-trex rank`"):
            rank_episodes([DEMOS_PATH], LABELS_PATH)
        page.send_response(button="#stop-queries")
        assert page.command.result() == 3
        page.wait_for_heading("You have finished")
        assert page.get_texts("#advice, #formula") == ["The labels are not yet better than chance.", ""]
        assert "ding-trex fit" not in page.get_texts("#status-message")[0]

    with open_page(rank_episodes, [DEMOS_PATH], LABELS_PATH) as page:
        assert set(page.get_episode_ids()) not in [set(row[:2]) for row in read_label_rows(LABELS_PATH)]
        assert page.get_texts("#label-count") == ["3 labelled (1 skipped)"]
        assert page.get_texts("#last-label") == ["Last label: skipped"]
        page.send_response(Keys.RIGHT)
    assert load_demos(DEMOS_PATH, LABELS_PATH).ranking.pair_count == 2


def test_player_synchronises_and_speeds_up_long_videos(browser, open_page):
    save_demos(Demos.from_episodes([np.arange(steps + 1.0)[:, None] for steps in (1200, 600)]), DEMOS_PATH)
    frames = [np.full((16, 16, 3), brightness, np.uint8) for brightness in np.linspace(0, 255, 61)]
    Path("videos").mkdir()
    clips.save_video([clips.encode_clip(frames, 1)], Path("videos/rl-video-episode-0.mp4"))
    clips.save_video([clips.encode_clip(frames, 2)], Path("videos/rl-video-episode-1.webm"))
    with open_page(rank_episodes, [DEMOS_PATH], LABELS_PATH, Path("videos")) as page:
        wait_until(lambda: min(page.get_sorted_video_times()) > 1)
        playback_rates = page.evaluate_js(f"{ALL_VIDEOS_JS}.map(video => video.playbackRate)")
        assert playback_rates == pytest.approx([7.5, 7.5], rel=0.05)
        for step, expected_times in ((300, [15, 15]), (900, [30, 45])):
            page.seek_to(step)
            wait_until(lambda times=expected_times: page.get_sorted_video_times() == pytest.approx(times, abs=0.8))
        browser.find_element("id", "toggle-view").click()
        wait_until(lambda: sorted(page.get_texts(".plot output")) == ["600", "898"])
        assert page.get_texts(".left .plot .axis small") == ["1200", "0"]


def test_playback_controls_and_double_presses_record_no_label(browser, open_page):
    save_demos(make_point_demos(4), DEMOS_PATH)
    with open_page(rank_episodes, [DEMOS_PATH], LABELS_PATH) as page:
        first_pair = page.get_episode_ids()
        page.press_keys(Keys.LEFT)  # before the input delay has passed
        page.advance_clock()
        page.seek_to(0)
        browser.find_element("id", "seek-bar").send_keys(Keys.LEFT, Keys.DOWN, Keys.RIGHT)
        assert page.evaluate_js("document.getElementById('playback-speed').value") == "1"
        browser.find_element("id", "playback-speed").send_keys(Keys.DOWN, "s")
        assert page.evaluate_js("document.getElementById('playback-speed').value") == "2"
        page.send_response(Keys.ESCAPE, Keys.RIGHT)
        assert read_label_rows(LABELS_PATH) == [[*first_pair, "1"]]


def test_rank_can_undo_label_of_last_pair(open_page):
    save_demos(make_point_demos(2), DEMOS_PATH)
    with open_page(rank_episodes, [DEMOS_PATH], LABELS_PATH) as page:
        pair = page.get_episode_ids()
        page.send_response(Keys.LEFT)
        page.wait_for_heading("That was the last pair")
        assert page.get_texts("#last-label, #last-label-ids") == ["Last label: left is better", " vs ".join(pair)]
        page.press_keys(Keys.RIGHT, "u")
        assert page.get_episode_ids() == pair
        assert read_label_rows(LABELS_PATH) == []
        page.send_response(Keys.RIGHT)
        page.wait_for_heading("That was the last pair")
        LABELS_PATH.rename("moved.csv")
        page.press_keys(Keys.ENTER)
        page.wait_for_heading("Every pair is labelled")
    assert read_label_rows(LABELS_PATH) == [[*pair, "1"]]


def test_page_shows_image_features_on_frames(browser, open_page):
    demos = image_tasks.rank_episodes(*image_tasks.make_goal_episodes(20))
    save_demos(demos.replace(ranking=None), DEMOS_PATH)
    preference_log = PreferenceLog(LABELS_PATH, demos)
    for label in make_labels(demos.returns, 80):
        preference_log.append_label(label)
    with open_page(rank_episodes, [DEMOS_PATH], LABELS_PATH) as page:
        page.get_episode_ids()
        assert "x_141414" in page.get_texts("#illustrations code")
        assert page.evaluate_js("document.querySelector('#illustrations img').naturalWidth") > 0
        set_width(browser, 360)
        assert page.evaluate_js("document.documentElement.scrollWidth") <= 360


def test_page_shows_accuracy_and_formula_of_fit(browser, open_page):
    demos = make_random_demos(20).replace(feature_names=(HTML_INJECTION, "b", "c"))
    save_demos(demos, DEMOS_PATH)
    preference_log = PreferenceLog(LABELS_PATH, demos)
    for label in make_labels(demos.returns, 80):
        preference_log.append_label(label)
    reward = fit(load_demos(DEMOS_PATH, LABELS_PATH))
    with open_page(rank_episodes, [DEMOS_PATH], LABELS_PATH) as page:
        page.get_episode_ids()
        assert page.get_texts("#accuracy") == [f"{int(100 * reward.report.accuracy)}%"]
        assert page.get_texts("#advice") == ["The reward has reached the target. You can finish."]
        expected_cells = [" ".join(cell.split()) for row in format_formula_cells(reward) for cell in row]
        assert page.get_texts("#formula span") == expected_cells
        assert HTML_INJECTION in expected_cells[9]
        assert not browser.find_elements("id", "injected")
        browser.find_element("css selector", "#legend summary").click()
        assert FORMULA_LEGEND["potential"] in page.get_texts("#legend dd")
        for width in (1366, 360):
            set_width(browser, width)
            assert page.evaluate_js("document.documentElement.scrollWidth") <= width
            weight_cells = browser.find_elements("css selector", "#formula span:nth-child(4)")
            assert len({cell.rect["x"] for cell in weight_cells}) == 1
        page.send_response(button="#stop-queries")
        page.wait_for_heading("You have finished")
        assert page.get_texts("#advice") == ["The reward has reached the target."]
        assert "--ranking answers.csv" in page.get_texts("#status-message")[0]


def test_page_reports_command_that_stops_with_error(open_page):
    save_demos(make_point_demos(4), DEMOS_PATH)
    with open_page(rank_episodes, [DEMOS_PATH], LABELS_PATH) as page:
        page.get_episode_ids()
        LABELS_PATH.write_text("unrelated")
        page.send_response(Keys.LEFT)
        page.wait_for_heading("The command was stopped")
        assert isinstance(page.command.exception(), TrexError)


def test_run_can_undo_last_label_of_each_round(browser, open_page):
    with open_page(launch, *make_judge_config("ppo", "zero", judge="page", comparisons=2), 0, 192) as page:
        for _ in range(2):  # each round has one query
            episode_ids = page.get_episode_ids()
            wait_until(lambda: page.evaluate_js(f"{ALL_VIDEOS_JS}.every(video => video.videoWidth > 0)"))
            assert "Your turn" in browser.title
            page.send_response(Keys.LEFT)
            page.wait_for_heading("This round is complete")
            page.press_keys("u")
            assert page.get_episode_ids() == episode_ids
            page.send_response(Keys.RIGHT)
            page.wait_for_heading("This round is complete")
            page.press_keys(Keys.ENTER)
        page.command.result()
        page.wait_for_heading("Training is complete")
    assert page.get_texts("#label-count") == ["2 of 2 labelled"]
    assert [row[2] for row in read_label_rows("run/rounds/answers.csv")] == ["1", "1"]
