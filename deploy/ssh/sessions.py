"""What both transports ask of a server once they have logged in."""

from edgeinfer.core.errors import DeviceError

# How often a quiet server is asked for a sign of life, in each span of the device's patience.
PROBES_PER_PATIENCE = 4


def too_few_sessions(device: str) -> DeviceError:
    return DeviceError(
        f"{device} refused another session. edgeinfer needs four at once: raise MaxSessions in "
        "its sshd_config."
    )
