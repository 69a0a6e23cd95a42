"""What a task tells the operator: a line in its run's note, and the cause of a failure."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.sdk.exceptions import AirflowFailException, AirflowTaskTimeout

from ...components.core.runtime.errors import InputError, PhotomillError
from .names import FAILURE, NOTE

log = logging.getLogger("airflow.task")


def as_text(value: object) -> str:
    """Markdown that shows `value` as it is, on one line. An underscore inside a word is no markup."""
    return re.sub(r"[\\`*\[\]<>#|~&$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(value).split()))


def write_note(context: Any, markdown: str) -> None:
    """The plugin's listener puts the last of these in the note when the run ends."""
    context["ti"].xcom_push(NOTE, markdown)


@contextmanager
def explaining_failure(context: Any) -> Iterator[None]:
    """Put the cause in the note, the Report tab and the log. Bad input fails the task without retries."""
    task = context["ti"].task_id
    try:
        yield
    except (PhotomillError, AirflowTaskTimeout) as error:
        cause = str(error) if isinstance(error, PhotomillError) else "It took longer than airflow.timeout_minutes."
        context["ti"].xcom_push(FAILURE, cause)
        write_note(context, f"**{task} failed.** {as_text(cause)}")
        end_log_with(cause)
        if isinstance(error, InputError):
            raise AirflowFailException(cause) from None
        raise


def end_log_with(cause: str) -> None:
    """For a task that is about to raise. Airflow then logs a traceback, which this folds away."""
    log.error("%s", cause)
    log.info("::group::Traceback")
