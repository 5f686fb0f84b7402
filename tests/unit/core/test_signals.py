import signal

from roundsman.core.signals import defer_signals


def test_deferred_signal_is_recorded_and_handler_is_restored():
    previous_handler = signal.getsignal(signal.SIGTERM)
    with defer_signals() as received_signals:
        signal.raise_signal(signal.SIGTERM)
    assert received_signals == [signal.SIGTERM]
    assert signal.getsignal(signal.SIGTERM) == previous_handler


def test_ignored_signal_stays_ignored():
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with defer_signals() as received_signals:
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
    assert received_signals == []
