"""Compare in a child process, so that a hang or a crash is an outcome like any other."""

import multiprocessing

from .comparison import FAULT, Outcome

PATIENCE_SECONDS = 60


def outcomes(judge, items, patience=PATIENCE_SECONDS):
    """`judge(item)` for each item. A new child takes over after one that hangs or dies."""
    found = []
    while len(found) < len(items):
        found += _until_failure(judge, items[len(found) :], patience)
    return found


def _until_failure(judge, items, patience):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work():
        for item in items:
            sender.send(judge(item))

    child = context.Process(target=work)
    child.start()
    sender.close()
    try:
        for _ in items:
            if not receiver.poll(patience):
                yield Outcome(FAULT, "a hang", f"no result within {patience} s")
                return
            yield receiver.recv()
    except EOFError:
        child.join()
        yield Outcome(FAULT, "a crash", f"exit code {child.exitcode}")
    finally:
        child.kill()
        child.join()
        receiver.close()
