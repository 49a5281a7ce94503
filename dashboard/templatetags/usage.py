"""Tokens and cost in templates."""

from django import template

from dashboard.display.numbers import usage_in_words, whole

register = template.Library()
register.filter(usage_in_words)
register.filter(whole)
