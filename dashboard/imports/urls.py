from django.urls import path

from dashboard.imports import views

urlpatterns = [path("import/", views.import_page, name="import")]
