from django.urls import path

from dashboard.figures import views

urlpatterns = [
    path("routes/", views.routes, name="routes"),
    path("routes/behind/", views.figure, name="figure"),
    path("training/", views.training, name="training"),
]
