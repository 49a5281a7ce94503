from django.urls import path

from dashboard.inbox import decisions, views

urlpatterns = [
    path("inbox/", views.inbox, name="inbox"),
    path("inbox/<id:escalation_id>/", views.inbox, name="escalation"),
    path("inbox/<id:escalation_id>/decide/", decisions.decide, name="escalation-decide"),
    path("inbox/<id:escalation_id>/edit/", decisions.edit, name="escalation-edit"),
    path("inbox/<id:escalation_id>/download/", views.download, name="escalation-download"),
]
