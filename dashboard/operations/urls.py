from django.urls import path

from dashboard.operations import general_settings, views

urlpatterns = [
    path("settings/", general_settings.general, name="settings"),
    path("runs/<id:run_id>/delete/", views.delete_run, name="delete-run"),
]
