"""Everything that pgqueue raises. The codec is the layer below, so it defines its own errors."""

from typing import TYPE_CHECKING, Any

from pgqueue.codec.errors import DecodeError as DecodeError
from pgqueue.codec.errors import DecryptError as DecryptError
from pgqueue.codec.errors import EncodeError as EncodeError
from pgqueue.codec.errors import Error as Error
from pgqueue.codec.errors import InvalidInput as InvalidInput
from pgqueue.codec.errors import MissingKey as MissingKey
from pgqueue.codec.errors import Unreadable as Unreadable

if TYPE_CHECKING:
    from pgqueue.model.records import JobRecord


#: What the database says to a writer or a worker with no key, once it requires one.
ENCRYPTION_REQUIRED = "this database requires encryption: give Client(keys=), or set PGQUEUE_KEYS"


class NotFound(Error, LookupError):
    """No such schedule, workflow or job."""


class JobNotFound(NotFound):
    """No job has this id: it never did, or it was deleted or pruned."""


class WrongState(Error):
    """The job's state does not allow this operation."""


class JobLost(Error):
    """This run no longer owns its job. Let it propagate, so that your transaction rolls back."""


class JobFailed(Error):
    """The job whose output was wanted is dead or cancelled, or, if a child, was deleted."""

    #: If it is the outcome of a named call, the calling job's id and that name.
    saved_as: tuple[int, str] | None = None

    def __init__(self, job: "JobRecord | None", id: int = 0) -> None:
        super().__init__(job, id)
        #: Its record, or ``None`` if it was deleted.
        self.job: JobRecord | Any = job
        self.id = job.id if job else id

    def __str__(self) -> str:
        if (job := self.job) is None:
            return f"job {self.id} was deleted"
        reason = f": {job.errors[-1].message}" if job.errors else ""
        return f"job {job.id} ({job.kind}) is {job.state}{reason}"


class WaitTimeout(Error, TimeoutError):
    """A signal did not come in time, or a job was not final in time."""

    #: If it is the outcome of a named call, the calling job's id and that name.
    saved_as: tuple[int, str] | None = None


class DatabaseError(Error):
    """The database refused a statement on one of pgqueue's own connections."""


class DatabaseUnavailable(DatabaseError):
    """The database could not be reached, or stayed locked. Trying again later may work."""


class Deadlock(DatabaseUnavailable):
    """The database has rolled a transaction back, to let another go on."""


class SchemaError(DatabaseError):
    """pgqueue's tables are missing or out of date."""


class Interrupted(BaseException):
    """Raised by ``job.check()`` and ``job.sleep()`` once the job should stop.

    It is no ``Exception``, so ``except Exception`` in a handler lets it pass.
    """

    def __init__(self, *args: object, reason: str | None = None) -> None:
        super().__init__(*args)
        #: ``"timeout"``, ``"cancel"``, ``"shutdown"``, or ``"lost"`` with the worker's lease.
        #: Middleware may also see ``"limit"``: the handler was not started, and the job waits.
        self.reason = reason


class Suspended(Interrupted):
    """Unwinds a handler that has reached a wait. Let it pass: its ``reason`` is ``"wait"``."""
