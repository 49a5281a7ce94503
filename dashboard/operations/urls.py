from django.urls import path

from dashboard.operations import views

urlpatterns = [path("runs/<id:run_id>/delete/", views.delete_run, name="delete-run")]
