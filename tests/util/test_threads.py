import threading
import time

from batch_rl.util import threads


def test_leaving_a_read_ahead_early_waits_for_the_item_being_made():
    has_begun, made = threading.Event(), []

    def items():
        yield "first"
        has_begun.set()
        time.sleep(0.1)
        made.append("second")
        yield "second"

    with threads.read_ahead(items()) as ahead:
        assert next(ahead) == "first" and has_begun.wait(60)
    assert made == ["second"]
