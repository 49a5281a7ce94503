from django.urls import path

from dashboard.pages.imports import views

urlpatterns = [path("import/", views.import_page, name="import")]
