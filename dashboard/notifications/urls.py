from django.urls import path

from dashboard.notifications import views

urlpatterns = [
    path("settings/notifications/", views.notifications, name="notifications"),
    path("settings/notifications/retry/", views.retry, name="notifications-retry"),
    path("settings/notifications/<int:rule_id>/", views.edit_rule, name="notification-rule"),
    path("settings/notifications/<int:rule_id>/act/", views.act_on_rule, name="notification-rule-act"),
]
