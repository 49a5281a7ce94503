from django.urls import path

from dashboard.approvals import views

urlpatterns = [
    path("settings/approval-rules/", views.list_rules, name="approval-rules"),
    path("settings/approval-rules/<id:name>/", views.change_rule, name="approval-rule"),
    path("settings/approval-rules/<id:name>/delete/", views.delete_rule, name="approval-rule-delete"),
]
