from functools import cached_property

import msgspec
from django.db import models

from handoffs.models import Project
from handoffs.protocol.approval_rules import ApprovalRule
from handoffs.protocol.json_values import DECODER


class RuleRow(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="approval_rules")
    name = models.CharField(max_length=200)
    body = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="approval_rule_key")]

    @cached_property
    def rule(self) -> ApprovalRule:
        return msgspec.convert(DECODER.decode(self.body), ApprovalRule)


class ProofKey(models.Model):
    """It is in the database so that every server and every backup has it."""

    kid = models.CharField(max_length=64, unique=True)
    public = models.JSONField()
    private = models.JSONField(null=True)
    """Erased when the key is retired."""
    signs = models.BooleanField(null=True, unique=True)
    """True for the one key in use, and null for those retired."""
    created_at = models.DateTimeField(auto_now_add=True)


class SearchText(models.Model):
    """The words of a settled request, without case. SQLite folds only ASCII, and the log holds text escaped."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False, related_name="+")
    raised_seq = models.BigIntegerField()
    words = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "raised_seq"], name="search_text_key")]
