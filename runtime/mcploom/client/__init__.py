"""The client: one API over any server, on every transport and revision."""

from mcploom.client.client import Client
from mcploom.client.listening import Events
from mcploom.client.sync import SyncClient, SyncEvents, SyncTask
from mcploom.client.tasks import Task
from mcploom.client.transports.process import Stdio

__all__ = ["Client", "Events", "Stdio", "SyncClient", "SyncEvents", "SyncTask", "Task"]
