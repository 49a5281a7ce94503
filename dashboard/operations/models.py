"""Scratch tables. None of this is backed up."""

from django.db import models


class Pulse(models.Model):
    """A sign of life, by the database's clock: from any worker, or from the health check."""

    name = models.CharField(max_length=20, primary_key=True)
    seen = models.DateTimeField()
    ballast = models.BinaryField(default=b"")


class StagedImport(models.Model):
    """A large file on its way from a server to a worker. They share a database, and no disk."""

    arguments = models.JSONField()
    awaited = models.DateTimeField()
    """When the server that took the file in was last known to be waiting for the outcome."""
    ready = models.BooleanField(default=False)
    holder = models.CharField(max_length=32, blank=True)
    held = models.DateTimeField(null=True)
    share = models.FloatField(default=0)
    outcome = models.TextField(null=True)


class StagedChunk(models.Model):
    staged = models.ForeignKey(StagedImport, models.CASCADE, related_name="chunks")
    data = models.BinaryField()


class SharedArrival(models.Model):
    """Since when a request for a project has been waiting in one server."""

    server = models.CharField(max_length=32)
    project_id = models.BigIntegerField()
    at = models.BigIntegerField()
    seen = models.DateTimeField()
