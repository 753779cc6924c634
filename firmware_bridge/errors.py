"""What can go wrong over a link and not in a `Learner`."""

from ..errors import Closed, EdgeCLError


class LinkError(EdgeCLError, ConnectionError):
    """The port cannot be opened, or the other side does not answer as it should.

    Unlike with other errors, a change that was under way may have been made.
    """


class BadFrame(LinkError):
    """A frame arrived whole, but its contents are not what the protocol allows."""


class WrongVersion(LinkError):
    """The two sides speak different versions of the protocol."""


class NoSession(LinkError):
    """The server has restarted, or another client has greeted it. The request did not run."""


class Incomplete(LinkError):
    """The server does not hold all the bytes of the image or model that the request is about."""


class LessonLost(Closed):
    """The lesson expired or the server restarted. Nothing of it was saved."""
