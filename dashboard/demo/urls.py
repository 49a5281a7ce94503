from django.urls import path

from dashboard.demo import views

urlpatterns = [path("demo/play/", views.play, name="demo-play")]
